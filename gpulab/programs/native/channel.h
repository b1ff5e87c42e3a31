// How a program's CUDA calls reach gpulab. programs/channel.py is the other end.
#pragma once
#include <initializer_list>
#include <stddef.h>

namespace gpulab {
typedef unsigned long long Word;
const int MOST_WORDS = 20, MOST_FRAMES = 24;

// The code that led to a call, innermost first, as distances from the start of the executable or as one line's mark.
struct Frames { Word at[MOST_FRAMES]; };
Frames frames();

// What malloc or new gave at this address, or 0 if that is not known.
size_t size_of_array(const void* start);

// Hand a call to gpulab, and do what it asks until it has the result.
Word call(const char* name, std::initializer_list<Word> words, const Frames& from = frames());
}
