// The record of a run, a JSON object that docs/performance.md describes, and the ways to show it.
#pragma once

#include "common/json.h"

enum { RECORD_VERSION = 1 };

// record.c
// `measure` is "time", "counts" or "compile".
json_object *record_new(const char *measure);
void record_describe_machine(json_object *record, const cinn_device *device);
json_object *record_read(const char *path, failure *error);
bool record_write(json_object *record, const char *path, failure *error);

// table.c. The record's measure chooses the columns.
void table_print_heading(json_object *record);
void table_print_case(json_object *record, json_object *entry);
void table_print_summary(json_object *record);
void csv_print(json_object *record);
// The key of a case's figure that is neither a finite number nor null, or NULL.
const char *spoiled_figure(json_object *entry);
// The text with control characters as ?, so that a name cannot steer a terminal. For free().
char *printable(const char *text);

// page.c
bool page_write(json_object *record, const char *path, failure *error);

// compare.c
// Refuses records of different devices or measures.
bool records_comparable(json_object *old, json_object *record, failure *error);
// Adds a `comparison` to the record, prints it, and returns how many cases regressed or are missing.
int records_compare(json_object *old, json_object *record, double threshold_percent, FILE *stream);
