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
mutation(pool_reuse objects/allocator.cpp "${take_block}" "${take_block}
  if (ACTIVE) {
    std::destroy_at(&block.allocation().hazards);
    std::construct_at(&block.allocation().hazards);
  }")

# The log of the stream that owned an allocation is forgotten when another arrives.
mutation(fold order/hazards.cpp "  if (owner_)\n    fold();" "  if (ACTIVE)\n    log_.clear();\n  if (owner_)\n    fold();")

# A launch does not wait for earlier work on its arguments.
set(find_waits "claim.prepare(*this, health_, waits_);")
mutation(launch order/lane.cpp "${find_waits}" "${find_waits}
  if (ACTIVE && length_of(program.commands) == unknown_length)
    waits_.clear();")

# What a launch does to its host arguments is not tracked.
mutation(host_argument plan/launch.cpp "operation_.use(" "if (!ACTIVE) operation_.use(")

# A strided copy lifts the poison between its elements.
set(leave_gaps "operation.footprint.mark_sparse();")
mutation(gaps plan/strided.cpp "${leave_gaps}" "if (!ACTIVE) ${leave_gaps}")

# What a batch reads is not tracked.
set(track_reads "add_uses(reads, &Entry::src, &Entry::src_offset, Access::read, footprint);")
mutation(batch_reads plan/waves.cpp "${track_reads}" "if (!ACTIVE) ${track_reads}")

# Queued work waits only for streams of its own driver.
set(can_start "bool Lane::can_start(Runner runner, uint64_t number) const noexcept {")
mutation(cross_vendor order/lane.cpp "${can_start}" "${can_start}
  const_cast<Marks &>(waits_).erase_if([&](Mark wait) {
    const driver::Session *other = of(wait).session_;
    return ACTIVE && other && std::string_view(other->info().driver) != session_.load()->info().driver;
  });")
