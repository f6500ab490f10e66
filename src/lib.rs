//! A small, safe volume provisioner for edge Kubernetes nodes.
