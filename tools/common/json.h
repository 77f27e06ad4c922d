// Conveniences over json-c. Every string that passes through here is valid UTF-8: a stray byte becomes U+FFFD.
// Readers accept NULL and a member of the wrong type, and then give "", 0 or an empty array.
#pragma once

#include "common/process.h"

#include <json-c/json.h>
#include <stdio.h>

json_object *json_text(const char *text);
// Parses a report of the library, and frees its text. NULL gives an empty object.
json_object *json_take_report(char *report);
json_object *json_read_file(const char *path, failure *error);
// The text lasts as long as the value is unchanged.
const char *json_format(json_object *value);
void json_print(FILE *stream, json_object *value);

// Takes over `value`, and returns it.
json_object *json_set(json_object *object, const char *key, json_object *value);
void json_set_text(json_object *object, const char *key, const char *text);
void json_set_integer(json_object *object, const char *key, int64_t value);
// Keeps six digits. What is not finite becomes null.
void json_set_number(json_object *object, const char *key, double value);
void json_set_bool(json_object *object, const char *key, bool value);
// Shares a member with another object, if it is there.
void json_copy_member(json_object *to, json_object *from, const char *key);
void json_copy_members(json_object *to, json_object *from);

json_object *json_get(json_object *object, const char *key);
const char *json_get_text(json_object *object, const char *key);
int64_t json_get_integer(json_object *object, const char *key);
double json_get_number(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);
int json_count(json_object *array);
json_object *json_at(json_object *array, int index);

// An array as "a<separator>b", or an object as "key=a<separator>key=b". For free().
char *json_join(json_object *value, const char *separator);
