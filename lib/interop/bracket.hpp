// Another library's work on a stream, between ferry_stream_begin_native() and ferry_stream_end_native().
#pragma once

#include "objects/stream.hpp"

namespace ferry {

/// The calling thread has none open. All the uses are of the stream's context.
void open_bracket(Stream &stream, const Footprint &footprint);
void close_bracket(Stream &stream, ferry_status result);

} // namespace ferry
