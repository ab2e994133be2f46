/* What was measured, written as JSON and as text. */
#pragma once

#include "host/compare/comparison.h"
#include "host/device/budget.h"
#include "host/device/survey.h"
#include "host/doctor/doctor.h"
#include "host/monitor/usage.h"
#include "host/timer/calibration.h"
#include "report/report.h"

void devices_json(const survey *s, json_writer *json);
void devices_text(const survey *s, text_writer *text);
void report_doctor(const checkup *all, json_writer *json, text_writer *text);
void watch_table(const survey *s, text_writer *w);
void watch_lines(const survey *s, text_writer *w);
void watch_metrics(const survey *s, text_writer *w);
void report_budget(const budget *b, const job *j, json_writer *json, text_writer *text);

/* `prices` gives the price and carbon intensity of a kWh. `c` is NULL without a plan. */
void usage_json(const usage *u, const job *prices, const comparison *c, json_writer *json);
void usage_text(const usage *u, const job *prices, const comparison *c, text_writer *w);
void put_comparison(json_place in, const comparison *c);
void comparison_text(const comparison *c, text_writer *w);
label quantity_label(quantity which, double value); /* with its unit; "?" if it is unknown */

void report_timing(const timing *t, const job *j, json_writer *json, text_writer *text);
void report_calibration(const calibration *c, json_writer *json, text_writer *text);
void write_timed_device(text_writer *w, const timing *t);

/* `path` is where it is saved, or empty. */
void profile_text(const profile *p, const char *path, text_writer *w);

/* A level with no unit: memory in GiB, the others whole, and "?" if it is unknown. */
label level_label(level which, double value);

/* Of a usage that has a history. `prices` is as for its text, and `c` may be NULL. */
void write_record_page(const usage *u, const job *prices, const comparison *c, text_writer *w);
