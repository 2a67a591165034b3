"""Unity ML-Agents: its gRPC protocol, its players and its recordings."""
