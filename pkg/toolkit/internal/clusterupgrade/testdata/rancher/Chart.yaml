apiVersion: v2
name: rancher
version: 0.1.0
