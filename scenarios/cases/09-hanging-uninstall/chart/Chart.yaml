apiVersion: v2
name: mesh
version: 0.1.0
