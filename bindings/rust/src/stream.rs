//! Streams and events.

use crate::error::{check, ErrorKind, Result};
use crate::handle::{get, make};
use crate::{sys, Context};
use std::time::Duration;

handle! {
    /// Work that runs in the order it was queued. Its methods queue work, and wait only when the caller is
    /// far ahead of the device.
    Stream, ferry_stream, ferry_stream_retain, ferry_stream_release
}

handle! {
    /// A point in a stream. Buffers need none: it is for timeouts, timing and ordering streams.
    Event, ferry_event, ferry_event_retain, ferry_event_release
}

impl Stream {
    /// Its context.
    pub fn context(&self) -> Context {
        unsafe { Context::retain_raw(sys::ferry_stream_ctx(self.0)) }
    }

    /// Waits for the work so far, and reports the first failure since the last sync.
    pub fn sync(&self) -> Result<()> {
        check(unsafe { sys::ferry_stream_sync(self.0) })
    }

    /// Counts the queued calls that are not yet known to have finished.
    pub fn pending(&self) -> Result<usize> {
        get(0, |out| unsafe { sys::ferry_stream_pending(self.0, out) })
    }

    /// Makes an event that finishes when the work so far has.
    pub fn record(&self) -> Result<Event> {
        make(|out| unsafe { sys::ferry_stream_record(self.0, 0, out) }).map(Event)
    }

    /// The same, for [`Event::elapsed_since`].
    pub fn record_timed(&self) -> Result<Event> {
        make(|out| unsafe { sys::ferry_stream_record(self.0, sys::FERRY_EVENT_TIMING, out) }).map(Event)
    }

    /// Makes later work wait for an event of any context, which the caller does not wait for.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        check(unsafe { sys::ferry_stream_wait(self.0, event.0) })
    }
}

impl Event {
    /// Waits for it, and reports a failure of the work before it.
    pub fn wait(&self) -> Result<()> {
        check(unsafe { sys::ferry_event_wait(self.0, sys::FERRY_FOREVER) })
    }

    /// The same, for at most that long. Returns whether it has finished; zero polls.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let nanoseconds = timeout.as_nanos().try_into().unwrap_or(sys::FERRY_FOREVER);
        match check(unsafe { sys::ferry_event_wait(self.0, nanoseconds) }) {
            Err(error) if error.kind() == ErrorKind::Timeout => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Waits for both timed events, and gives the time between them by the device's clock.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        get(0, |out| unsafe { sys::ferry_event_elapsed(start.0, self.0, out) }).map(Duration::from_nanos)
    }
}
