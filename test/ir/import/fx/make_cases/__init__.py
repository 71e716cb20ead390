"""Makes the cases in ../cases from real PyTorch output. See __main__.py."""
