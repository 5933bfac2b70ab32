"""Algorithm 1 of "Latency-aware Multimodal Federated Learning over UAV Networks", block by block."""
