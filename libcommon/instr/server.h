// The thread that answers an image's guests.
#pragma once

#include "image.h"

bool cal_server_start(struct cal_image *image);
// The server frees the image, once the caller has given up its lock.
void cal_server_stop(struct cal_image *image);
