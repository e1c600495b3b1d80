//! Nodes, kube-system and our fault pods, on a real API server.
