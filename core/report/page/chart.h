/* A chart's shapes are SVG that stretches to the page's width. Its words are HTML placed over that,
 * so that they keep their size on a phone. */
#pragma once

#include "report/text_writer.h"

enum { CHART_HEIGHT = 1000 }; /* in the SVG's own units; its width is its count of columns */

/* From 0 to `top`, with a tick at every `step`. Both are in the values' own unit. */
typedef struct {
    double top, step;
    double scale; /* of what ticks count in: GIB for bytes that are shown in GiB */
    const char *unit;
} axis;

/* Each reaches `highest` in at most that many round steps. */
axis plain_axis(double highest, int steps, const char *unit);
axis bytes_axis(double highest, int steps);

/* This one ends at `seconds` exactly. */
axis time_axis(double seconds, int steps);

/* Writes the ticks, and leaves the SVG open. `about` is for those who cannot see it. */
void begin_plot(text_writer *w, const char *size, const axis *y, int columns, const char *about);

/* Ends the SVG; labels may follow. */
void end_shapes(text_writer *w);
void end_plot(text_writer *w);

/* A value for each column, and NAN for a gap. An area is filled down to 0. */
typedef enum { AS_LINE, AS_AREA } series_shape;
void write_series(text_writer *w, const char *style, series_shape shape, const axis *y,
                  const double *values, int count);

/* A line across the plot, with its name above it. It is a label, so it follows end_shapes. */
void write_rule(text_writer *w, const char *style, const axis *y, double value, const char *name);

/* Goes below a plot. */
void write_time_ticks(text_writer *w, const axis *x);

static inline double percent_of(const axis *a, double value)
{
    return 100 * fmin(1, fmax(0, value / a->top));
}
