"""What only PyTorch can do. Nothing outside this folder imports it on being imported."""
