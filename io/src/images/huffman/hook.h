#pragma once

#include <string>

#include "images/libjpeg.h"

namespace feedline::io::huffman {

// These reach into structures that are private to libjpeg-turbo, so they are only for when
// `enabled()`, or to test that. The decompression must have started.

/// Writes the row of MCUs `output_iMCU_row` as one plane for each component, and moves on to the
/// next.
using DecompressRow = int (*)(j_decompress_ptr jpeg, JSAMPIMAGE planes);

/// Makes libjpeg take its planes from `decompress_row`, and leave the coded data alone.
void install(jpeg_decompress_struct& jpeg, DecompressRow decompress_row);

/// Takes `count` rows of the components at their full size, from `first` on.
using ConvertColors = void (*)(j_decompress_ptr jpeg, JSAMPIMAGE planes, JDIMENSION first,
                               JSAMPARRAY rows, int count);

/// Makes libjpeg call `convert_colors` instead of writing to the rows that it is given.
void install(jpeg_decompress_struct& jpeg, ConvertColors convert_colors);

/// libjpeg's way from a block of coefficients to the pixels from `column` on in eight `rows`.
using InverseDct = void (*)(j_decompress_ptr jpeg, jpeg_component_info* component, JCOEFPTR block,
                            JSAMPARRAY rows, JDIMENSION column);
InverseDct inverse_dct_of(const jpeg_decompress_struct& jpeg, const jpeg_component_info& component);

/// A JPEG of 64 x 64 pixels of noise, in 4:2:0.
std::string test_image();

/// Whether to use the fast decoder. It is not if FEEDLINE_FAST_JPEG is 0, or if it and the libjpeg
/// in this process disagree on `test_image()`. Decided on the first call. Thread-safe.
bool enabled();

}  // namespace feedline::io::huffman
