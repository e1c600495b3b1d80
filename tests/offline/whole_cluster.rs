//! Nodes, kube-system and the API servers are part of the cluster that has to come back.
