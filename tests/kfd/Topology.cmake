# Writes what the kernel's driver shows under /sys/devices/virtual/kfd/kfd/topology.

# A file with a line "name value" for each pair of arguments.
function(ferry_write_properties file)
  string(REGEX REPLACE "([^;]+);([^;]+);?" "\\1 \\2\n" text "${ARGN}")
  file(WRITE "${file}" "${text}")
endfunction()

# ferry_write_node(FOLDER NODE GPU_ID HEAP_TYPE BYTES LINKS node... PROPERTIES name value...)
function(ferry_write_node folder node gpu_id heap_type bytes)
  cmake_parse_arguments(PARSE_ARGV 5 arg "" "" "LINKS;PROPERTIES")
  set(here "${folder}/nodes/${node}")
  set(pcie 2)
  set(links 0)
  foreach(other IN LISTS arg_LINKS)
    ferry_write_properties("${here}/io_links/${links}/properties"
                           type ${pcie} node_from ${node} node_to ${other} weight 20 max_bandwidth 50000 flags 1)
    math(EXPR links "${links} + 1")
  endforeach()
  file(WRITE "${here}/gpu_id" "${gpu_id}\n")
  ferry_write_properties("${here}/mem_banks/0/properties"
                         heap_type ${heap_type} size_in_bytes ${bytes} flags 0 width 64 mem_clk_max 1000)
  ferry_write_properties("${here}/properties" ${arg_PROPERTIES}
                         mem_banks_count 1 caches_count 0 io_links_count ${links} p2p_links_count 0)
endfunction()

# ferry_write_topology(FOLDER ARCHITECTURE gfx90a|gfx1100|unknown [SMALL_BAR] [SVM])
# A CPU and two GPUs. With a small BAR, neither the CPU nor the other GPU can reach a GPU's memory. With SVM,
# ROCr locks host memory in place. Without, it gives it a second address.
function(ferry_write_topology folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SMALL_BAR;SVM" "ARCHITECTURE" "")
  set(gfx90a gfx_target_version 90010 simd_count 32 simd_per_cu 4 max_waves_per_simd 8 wave_front_size 64)
  set(gfx1100 gfx_target_version 110000 simd_count 16 simd_per_cu 2 max_waves_per_simd 16 wave_front_size 32)
  string(REPLACE 90010 90500 unknown "${gfx90a}") # A gfx950, which is newer than ROCr 6.3.
  math(EXPR vram "8 << 30")
  math(EXPR system_memory "16 << 30")
  set(system_heap 0)
  if(arg_SMALL_BAR)
    set(vram_heap 2) # Private
    set(reachable "")
  else()
    set(vram_heap 1) # Public
    set(reachable 1 2)
  endif()
  set(capability 0x2280) # Watch points, and doorbells of the second kind.
  if(arg_SVM)
    set(capability "${capability} | 1 << 27")
  endif()
  math(EXPR capability "${capability}")

  file(REMOVE_RECURSE "${folder}")
  file(WRITE "${folder}/generation_id" "1\n")
  ferry_write_properties("${folder}/system_properties" platform_oem 0 platform_id 0 platform_rev 0)
  ferry_write_node("${folder}" 0 0 ${system_heap} ${system_memory} LINKS ${reachable}
                   PROPERTIES cpu_cores_count 1 cpu_core_id_base 0 simd_count 0)
  foreach(node 1 2)
    set(links 0 ${reachable})
    list(REMOVE_ITEM links ${node})
    math(EXPR gpu_id "999 + ${node}")
    math(EXPR render_minor "127 + ${node}")
    math(EXPR pci_location "${node} << 8")
    math(EXPR first_simd "${node} << 12")
    math(EXPR uuid "0x123456789abcdef0 + ${node}")
    ferry_write_node("${folder}" ${node} ${gpu_id} ${vram_heap} ${vram} LINKS ${links} PROPERTIES
      cpu_cores_count 0 ${${arg_ARCHITECTURE}} capability ${capability} debug_prop 0
      vendor_id 4098 device_id 32767 domain 0 location_id ${pci_location} unique_id ${uuid} hive_id 0
      drm_render_minor ${render_minor} simd_id_base ${first_simd} num_xcc 1
      array_count 2 simd_arrays_per_engine 1 cu_per_simd_array 4 lds_size_in_kb 64 max_slots_scratch_cu 32
      num_sdma_engines 2 num_sdma_xgmi_engines 0 num_sdma_queues_per_engine 8 num_cp_queues 24
      fw_version 600 sdma_fw_version 24 max_engine_clk_fcompute 2000 max_engine_clk_ccompute 3000)
  endforeach()
endfunction()
