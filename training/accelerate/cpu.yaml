# One process on the CPU. Add --mixed_precision bf16 where the processor has it.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
use_cpu: true
mixed_precision: "no"
num_machines: 1
num_processes: 1
