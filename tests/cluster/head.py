"""A Ray cluster of one node. It prints its address, and ends when its input does."""

import sys

import ray

context = ray.init(
    "local",
    num_cpus=2,
    num_gpus=0,
    resources={"TOY": 2},
    include_dashboard=False,
    object_store_memory=200 << 20,
    _temp_dir=sys.argv[1],
)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
