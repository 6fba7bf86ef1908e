"""SnowFormer (Chen et al., arXiv 2208.09703), with one module for each of the paper's components.

Where the paper and its authors' released network differ, this follows the release, so that their checkpoint loads.
Feature maps are N×C×H×W, and are fastest in channels-last memory.
"""
