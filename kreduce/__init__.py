"""A test-case minimizer for OpenCL kernels. The `kreduce` command is its public interface."""
