apiVersion: v2
name: web
description: A web server with a node agent, which uninstalls without a trace
version: 0.1.0
