import socket

import pytest

NODE_MEMORY = 6 << 20


@pytest.fixture(scope="session", autouse=True)
def cluster():
    """Two nodes, each of which states `NODE_MEMORY`. One states a GPU, for which PoCL stands in."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("start these tests with tests/ray/run, which keeps Ray off the network", 1)
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 4, "memory": NODE_MEMORY, "object_store_memory": 200 << 20}
    node |= {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    nodes = Cluster(initialize_head=True, head_node_args=node)
    nodes.add_node(**node, num_gpus=1)
    ray.init(address=nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    yield NODE_MEMORY
    ray.shutdown()
    nodes.shutdown()
