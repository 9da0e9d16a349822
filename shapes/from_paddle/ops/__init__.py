"""The Paddle ops, by family. The interpreter imports every module, which registers its translations."""
