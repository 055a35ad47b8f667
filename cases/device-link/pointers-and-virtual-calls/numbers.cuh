#pragma once

struct Number {
  __device__ virtual int value() const = 0;
};

struct Five : Number {
  __device__ int value() const override;
};

extern __device__ int (*three_pointer)();
