# Mutations of the library, each of which takes out one wait or one rule. The model must catch every one.
#
# mutation(NAME FILE OLD NEW) replaces the text OLD of lib/FILE by NEW, in which ACTIVE is true when
# FERRY_MUTANT names this mutation. So one build holds them all.

set(wait_for_writer "if (segment.write.clock != own)")
mutation(read_after_write order/hazard_map.cpp "${wait_for_writer}" "if (!ACTIVE || writes) ${wait_for_writer}")
mutation(write_after_write order/hazard_map.cpp "${wait_for_writer}" "if (!ACTIVE || !writes) ${wait_for_writer}")
mutation(write_after_read order/hazard_map.cpp "if (read.clock != own)" "if (!ACTIVE && read.clock != own)")

# A buffer does not inherit the work that still holds its block.
set(take_block "pool_.take(size, stream, policy));")
mutation(pool_reuse memory/allocator.cpp "${take_block}" "${take_block}
  if (ACTIVE) {
    std::destroy_at(&block.allocation().hazards);
    std::construct_at(&block.allocation().hazards);
  }")

# A launch does not wait for earlier work on its arguments.
set(find_waits "claim.prepare(*this, waits_);")
mutation(launch order/lane.cpp "${find_waits}" "${find_waits}
  if (ACTIVE && work.bytes == Work::unknown_length)
    waits_.clear();")

# What a launch does to its host arguments is not tracked.
set(track_argument "(argument.buffer ? *argument.buffer : *wraps.back())")
mutation(host_argument plan/launch.cpp "${track_argument}" "if (!ACTIVE || argument.buffer) ${track_argument}")

# A strided copy lifts the poison between its elements.
mutation(gaps plan/strided.cpp "footprint.mark_sparse();" "if (!ACTIVE) footprint.mark_sparse();")

# What a batch reads is not tracked.
set(track_reads "add_uses(reads, &Entry::src, &Entry::src_offset, Access::read, footprint);")
mutation(batch_reads plan/waves.cpp "${track_reads}" "if (!ACTIVE) ${track_reads}")

# Queued work waits only for streams of its own driver.
mutation(cross_vendor order/lane.cpp "${find_waits}" "${find_waits}
  waits_.erase_if([&](Mark wait) {
    const driver::Session *other = of(wait).session_;
    return ACTIVE && other && std::string_view(other->info().driver) != session_.load()->info().driver;
  });")
