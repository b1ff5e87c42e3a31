// gpulab's stand-in for a header of NVIDIA's samples: the stopwatch, and the standard headers that programs count on.
#pragma once
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "helper_timer.h"
