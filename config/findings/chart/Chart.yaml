apiVersion: v2
name: findings
version: 1.0.0
