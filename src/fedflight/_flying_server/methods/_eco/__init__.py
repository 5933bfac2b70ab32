"""What ECO and its baselines share. Numbers in brackets are equations of "Energy-efficient Federated Learning
for UAV Communications" (Fu and Ku).
"""
