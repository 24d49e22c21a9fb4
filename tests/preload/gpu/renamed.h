// Included ahead of a program's source, this makes it one that links Strata.
#pragma once

#include <cuda_runtime.h>
#include <strata/strata.h>

#define cudaMalloc strata_malloc
#define cudaMallocPitch strata_malloc_pitch
#define cudaMallocAsync strata_malloc_async
#define cudaMallocManaged strata_malloc_managed
#define cudaMallocHost strata_malloc_host
#define cudaHostAlloc strata_host_alloc
#define cudaFree strata_free
#define cudaFreeAsync strata_free_async
#define cudaFreeHost strata_free_host
