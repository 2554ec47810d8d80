// Launches a known number of kernels on an AMD GPU, and copies their result back.
#include <hip/hip_runtime.h>

__global__ void add_one(int *numbers)
{
	numbers[blockIdx.x * blockDim.x + threadIdx.x]++;
}

int main()
{
	const int count = 1 << 22, launches = 25;
	int *device = nullptr, *host = nullptr;

	if (hipMalloc(&device, count * sizeof(int)) || hipHostMalloc(&host, count * sizeof(int)) ||
	    hipMemset(device, 0, count * sizeof(int)))
		return 1;
	for (int i = 0; i < launches; i++)
		add_one<<<count / 256, 256>>>(device);
	if (hipMemcpy(host, device, count * sizeof(int), hipMemcpyDeviceToHost))
		return 1;
	return host[count - 1] != launches;
}
