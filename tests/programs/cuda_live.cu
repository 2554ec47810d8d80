// Known work for a real GPU: 100 kernels, 1 MiB in, 2 MiB out and a fill of 3 MiB. Exits with 77
// where there is no GPU.
#include <cstdio>
#include <cstdlib>

#include <cuda_runtime.h>

static const size_t MIB = 1 << 20;

__global__ void add_one(int *values)
{
	values[blockIdx.x * blockDim.x + threadIdx.x]++;
}

static void check(cudaError_t status)
{
	if (status != cudaSuccess) {
		fprintf(stderr, "%s\n", cudaGetErrorString(status));
		exit(1);
	}
}

extern "C" __attribute__((noinline)) void launch_many(int *values)
{
	for (int i = 0; i < 100; i++)
		add_one<<<4, 64>>>(values);
	check(cudaDeviceSynchronize());
}

int main()
{
	static int host[2 * MIB / sizeof(int)];
	int *values, devices = 0;
	const cudaError_t status = cudaGetDeviceCount(&devices);

	if (status != cudaSuccess || !devices) {
		puts(cudaGetErrorString(status));
		return 77;
	}
	check(cudaMalloc(&values, 3 * MIB));
	check(cudaMemset(values, 0, 3 * MIB));
	check(cudaMemcpy(values, host, MIB, cudaMemcpyHostToDevice));
	launch_many(values);
	check(cudaMemcpy(host, values, 2 * MIB, cudaMemcpyDeviceToHost));
	return host[255] == 100 && host[256] == 0 ? 0 : 1;
}
