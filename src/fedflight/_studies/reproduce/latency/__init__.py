"""The paper "Latency-aware Multimodal Federated Learning over UAV Networks" (Shaon and Nguyen)."""
