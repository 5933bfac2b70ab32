"""Algorithm 1 of "Latency-aware Multimodal Federated Learning over UAV Networks", and the blocks that it cycles through."""
