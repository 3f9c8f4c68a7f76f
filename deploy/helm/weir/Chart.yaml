apiVersion: v2
name: weir
description: Weir's control plane and workers, on your own Postgres and Redis.
type: application
version: 0.1.0
# appProtocol, policy/v1 and autoscaling/v2 are all stable from 1.23.
kubeVersion: ">=1.23.0-0"
