apiVersion: v2
name: leaky
description: A worker whose optional migration leaves a ConfigMap behind
version: 0.1.0
