"""The paper "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku)."""
