#include "report/page/chart.h"

#include "report/page/markup.h"

/* The least of 1, 2, 2.5 and 5 times a power of ten that is as large. */
static double round_step(double least)
{
    static const double multiples[] = {1, 2, 2.5, 5};
    double power = pow(10, floor(log10(least)));
    for (size_t i = 0; i < COUNT(multiples); i++)
        if (multiples[i] * power >= least)
            return multiples[i] * power;
    return 10 * power;
}

static axis scaled_axis(double highest, int steps, double scale, const char *unit)
{
    highest = highest > 1e-9 ? fmin(highest, 1e300) : scale;
    double step = round_step(highest / scale / steps) * scale;
    return (axis){ceil(highest / step) * step, step, scale, unit};
}

axis plain_axis(double highest, int steps, const char *unit)
{
    return scaled_axis(highest, steps, 1, unit);
}

axis bytes_axis(double highest, int steps)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double scale = KIB;
    for (; unit + 1 < COUNT(units) && highest >= scale * KIB; unit++)
        scale *= KIB;
    return scaled_axis(highest, steps, scale, units[unit]);
}

axis time_axis(double seconds, int steps)
{
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{86400, "days"}, {3600, "hours"}, {60, "minutes"}, {1, "seconds"}};
    size_t unit = 0;
    while (unit + 1 < COUNT(units) && seconds < 3 * units[unit].seconds)
        unit++;
    axis x = scaled_axis(seconds, steps, units[unit].seconds, units[unit].name);
    x.top = seconds > 1e-9 ? seconds : x.top;
    return x;
}

static int tick_count(const axis *a)
{
    return (int)(a->top / a->step + 1e-6) + 1;
}

void begin_plot(text_writer *w, const char *size, const axis *y, int columns, const char *about)
{
    write_text(w, "<div class=\"plot %s\" data-top=%.17g>", size, y->top);
    write_element(w, "span class=unit", "%s", y->unit);
    for (int i = 0; i < tick_count(y); i++)
        write_text(w, "<div class=tick style=\"bottom:%.2f%%\"><span>%.5g</span></div>",
                   percent_of(y, i * y->step), i * y->step / y->scale);
    write_text(w, "\n<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=none role=img aria-label=\"",
               columns, CHART_HEIGHT);
    write_escaped(w, about);
    write_text(w, "\">\n");
}

void end_shapes(text_writer *w)
{
    write_text(w, "</svg>");
}

void end_plot(text_writer *w)
{
    write_text(w, "</div>\n");
}

static int height_of(const axis *y, double value)
{
    return CHART_HEIGHT - (int)lround(percent_of(y, value) / 100 * CHART_HEIGHT);
}

/* In steps, so that a column's value is drawn across its width and no slope is made up. */
static void write_run(text_writer *w, series_shape shape, const axis *y, const double *values,
                      int begin, int end)
{
    int height = height_of(y, values[begin]);
    if (shape == AS_AREA)
        write_text(w, "M%d %dV%d", begin, CHART_HEIGHT, height);
    else
        write_text(w, "M%d %d", begin, height);
    for (int i = begin + 1; i < end; i++) {
        int next = height_of(y, values[i]);
        if (next != height)
            write_text(w, "H%dV%d", i, next);
        height = next;
    }
    write_text(w, "H%d", end);
    if (shape == AS_AREA)
        write_text(w, "V%dZ", CHART_HEIGHT);
}

void write_series(text_writer *w, const char *style, series_shape shape, const axis *y,
                  const double *values, int count)
{
    write_text(w, "<path class=\"%s %s\" d=\"", shape == AS_AREA ? "area" : "line", style);
    for (int begin = 0, end = 0; begin < count; begin = end + 1) {
        end = begin;
        while (end < count && !isnan(values[end]))
            end++;
        if (end > begin)
            write_run(w, shape, y, values, begin, end);
    }
    write_text(w, "\"/>\n");
}

void write_rule(text_writer *w, const char *style, const axis *y, double value, const char *name)
{
    write_text(w, "<div class=\"rule %s\" style=\"bottom:%.2f%%\">", style, percent_of(y, value));
    write_element(w, "span", "%s", name);
    write_text(w, "</div>");
}

void write_time_ticks(text_writer *w, const axis *x)
{
    write_text(w, "<div class=times>");
    for (int i = 0; i < tick_count(x); i++)
        write_text(w, "<span style=\"left:%.2f%%\">%.5g</span>", percent_of(x, i * x->step),
                   i * x->step / x->scale);
    write_text(w, "<em>%s from the start</em></div>\n", x->unit);
}
