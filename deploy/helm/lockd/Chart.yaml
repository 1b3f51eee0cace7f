apiVersion: v2
name: lockd
description: A distributed lock service that finds and breaks deadlocks
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
