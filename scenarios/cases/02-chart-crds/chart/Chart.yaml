apiVersion: v2
name: issuer
version: 0.1.0
