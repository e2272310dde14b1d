"""What is known about the cluster and its images, and how a check asks for more."""
