"""What the TensorRT and PyTorch back ends share: a picture's planes go up, are cleaned there, and come down.

The device may be the CPU, which runs the same code but for pinned memory and CUDA graphs.
"""
