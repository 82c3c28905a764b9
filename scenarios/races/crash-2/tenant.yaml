apiVersion: example.com/v1
kind: Tenant
metadata: {name: acme, namespace: default}
spec: {accounts: [builder, deployer]}
