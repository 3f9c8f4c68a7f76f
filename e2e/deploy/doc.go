// Package deploy tests the Helm chart on a Kubernetes API server, and the Grafana dashboard's queries on Prometheus.
package deploy
