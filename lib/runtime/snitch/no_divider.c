// Division and square roots in software, under names that LLVM never turns into instructions.

float __divsf3(float, float), sqrtf(float);
double __divdf3(double, double), sqrt(double);

float npu_divide_float(float a, float b) { return __divsf3(a, b); }
double npu_divide_double(double a, double b) { return __divdf3(a, b); }
float npu_sqrt_float(float x) { return sqrtf(x); }
double npu_sqrt_double(double x) { return sqrt(x); }
