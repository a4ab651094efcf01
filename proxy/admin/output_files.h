/* output_files.h: archive.c has taken this over. */
#pragma once

#define output_files_watch() ((void)0)
