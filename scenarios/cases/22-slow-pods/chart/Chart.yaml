apiVersion: v2
name: drain
version: 0.1.0
