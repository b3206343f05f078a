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
mutation(host_argument plan/launch.cpp "operation_.use(" "if (!ACTIVE || argument.buffer) operation_.use(")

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

# Raw pointers are not ordered at all, or only in the first 2 MiB granule that they touch.
set(shard "&all.shards[shard % shard_count]")
mutation(raw_pointer memory/address_index.cpp "${shard}" "ACTIVE && name ? new Allocation : ${shard}")
mutation(first_granule memory/address_index.cpp "first + shard_count" "first + (ACTIVE ? 1 : shard_count)")

# A raw pointer into a pool's block is not ordered with the block's buffers.
mutation(pointer_into_block memory/address_index.cpp "block = facts.block;"
         "block = ACTIVE ? nullptr : facts.block;")

# A failure does not poison memory that no buffer has.
set(add_poison "use.poison->add(use.touched(), outcome, operation, queued);")
mutation(raw_poison order/footprint.cpp "${add_poison}" "{ if (!ACTIVE || use.context != 0) ${add_poison} }")

# Poison in the caller's memory expires at any sync, or at none.
set(is_covered "each.contains(patch.origin)")
mutation(any_sync order/poison.cpp "${is_covered}" "ACTIVE || ${is_covered}")
mutation(no_sync order/poison.cpp "${is_covered}" "!ACTIVE && ${is_covered}")

# Work that was queued before poison expired does not see it.
mutation(expired_poison order/poison.cpp "epoch > patch.last_epoch" "(ACTIVE ? UINT64_MAX : epoch) > patch.last_epoch")

# Poison expires in a live wrap, or with the wrap's handle, or outlasts the wrap's release function.
mutation(live_wrap memory/address_index.cpp "if (here.wraps == 0)" "if (ACTIVE || here.wraps == 0)")
mutation(wrap_handle objects/wrap.cpp "expire_poison(all_bytes(), true)" "expire_poison(all_bytes(), !ACTIVE)")
mutation(release_function objects/wrap.cpp "if (indexed_ && release_.function)"
         "if (!ACTIVE && indexed_ && release_.function)")

# A task's pointer into one of its parts is not ordered with that part, or may write an input.
set(use_part "footprint.uses[index] = hazards_.of(footprint.uses[index]);")
mutation(task_pointer objects/task.cpp "${use_part}"
         "{ ${use_part} if (ACTIVE) footprint.uses[index].allocation = new Allocation; }")
mutation(task_input objects/task.cpp "declared && !writable)" "declared && !writable && !ACTIVE)")

# A task's work on other memory does not follow earlier work that a later write hides.
mutation(task_overtakes order/lane_deadlock.cpp "earlier.add(mark);" "if (!ACTIVE) earlier.add(mark);")

# Poison that expires before a task runs is not kept for it.
mutation(task_poison objects/task.cpp "raw_poison_{address_index::poison()}"
         "raw_poison_{ACTIVE ? Ref<Poison>() : Ref(address_index::poison())}")

# ---- Runs ----

# Work does not wait for accesses that have runs, or those do not wait for accesses that have none.
set(follow_runs "scattered_->collect(bytes, writes, waits, &own);")
mutation(after_runs order/hazards.cpp "${follow_runs}" "if (!ACTIVE) ${follow_runs}")
set(follow_ranges "map_.collect(bytes, writes, waits, &own);")
mutation(runs_after order/hazards.cpp "${follow_ranges}" "if (!ACTIVE) ${follow_ranges}")

# Two accesses with runs never meet.
set(runs_meet "return meet(root(), moved, steps);")
mutation(runs_meet order/runs.cpp "${runs_meet}" "if (ACTIVE) return false; ${runs_meet}")

# Poison is found in, or lifted from, the whole span of the runs.
mutation(poison_between_runs order/footprint.cpp "find(use.touched()," "find(ACTIVE ? ByteSet(use.bytes) : use.touched(),")
mutation(lift_between_runs order/footprint.cpp "lift(use.touched())" "lift(ACTIVE ? ByteSet(use.bytes) : use.touched())")

# An indexed copy of short runs lifts the poison between them, or one reads what it has already overwritten.
mutation(indexed_gaps plan/indexed.cpp "${leave_gaps}" "if (!ACTIVE) ${leave_gaps}")
mutation(indexed_overlap plan/indexed.cpp "near && share_bytes(" "!ACTIVE && near && share_bytes(")

# ---- A GPU's own routes ----

# A small write takes its bytes in the call, though queued work is to write them, or they are poisoned.
mutation(early_write order/lane_small_copies.cpp "writers.empty() &&" "(ACTIVE || writers.empty()) &&")
mutation(poisoned_write order/lane_small_copies.cpp "!find_failure({&use, 1}, call)"
         "(ACTIVE || !find_failure({&use, 1}, call))")

# Work follows a small read's copy on the device, and not its delivery from the ring.
mutation(undelivered_read order/lane_peers.cpp "read <= mark.number)" "!ACTIVE && read <= mark.number)")

# ---- Files ----

# Each buffer of a file has hazards of its own.
set(add_file "allocation_(file_index::add(*file_))")
mutation(file_hazards objects/file_buffer.cpp "${add_file}"
         "allocation_(ACTIVE ? *new Allocation(file_index::add(*file_).poison, false) : file_index::add(*file_))")

# A file's poison ends with its last buffer, though no sync has reported it.
mutation(file_poison memory/file_index.cpp "expire(Range::everything(), true," "expire(Range::everything(), !ACTIVE,")
