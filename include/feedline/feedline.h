#pragma once

// All that a program needs to build and run pipes.

#include "feedline/core/dlpack.h"
#include "feedline/core/errors.h"
#include "feedline/core/json.h"
#include "feedline/core/log.h"
#include "feedline/core/object.h"
#include "feedline/core/value.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/pipe.h"
#include "feedline/pipes/replay_buffer.h"
#include "feedline/pipes/sources.h"
#include "feedline/pipes/table.h"
#include "feedline/pipes/text.h"
#include "feedline/pipes/video.h"
#include "feedline/pipes/vision.h"
#include "feedline/reading_service/benchmark.h"
#include "feedline/reading_service/data_loader.h"
#include "feedline/reading_service/distributed.h"
#include "feedline/reading_service/multi_processing.h"
#include "feedline/reading_service/reading_service.h"
#include "feedline/reading_service/rendezvous.h"
