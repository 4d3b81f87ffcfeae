# The paper's set-up: four GPUs in one machine, each with the whole model.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 4
mixed_precision: bf16
