#include "codegen/llvm/host_function.h"

#include <limits.h>

// A routine's parameters, and the words that start each row.
enum { FRAME, ROW, KEPT, ROUTINE_PARAMETERS };
enum { ROW_ROUTINE, ROW_LENGTH, ROW_HEADER };

LLVMValueRef cinn_host_constant(const cinn_host_builder *self, int64_t value) {
  return LLVMConstInt(self->word, (uint64_t)value, true);
}

static LLVMValueRef word_address(const cinn_host_builder *self, LLVMValueRef words, LLVMValueRef index) {
  return LLVMBuildGEP2(self->unit->builder, self->word, words, &index, 1, "");
}

LLVMValueRef cinn_host_load(const cinn_host_builder *self, LLVMValueRef words, LLVMValueRef index) {
  return LLVMBuildLoad2(self->unit->builder, self->word, word_address(self, words, index), "");
}

void cinn_host_store(const cinn_host_builder *self, LLVMValueRef words, LLVMValueRef index, LLVMValueRef value) {
  LLVMBuildStore(self->unit->builder, value, word_address(self, words, index));
}

LLVMValueRef cinn_host_field(const cinn_host_builder *self, size_t offset) {
  return cinn_host_load(self, self->frame, cinn_host_constant(self, (int64_t)(offset / sizeof(uint64_t))));
}

LLVMValueRef cinn_host_pointer(const cinn_host_builder *self, size_t offset, LLVMTypeRef type) {
  return LLVMBuildIntToPtr(self->unit->builder, cinn_host_field(self, offset), LLVMPointerType(type, 0), "");
}

LLVMValueRef cinn_host_varying(cinn_host_builder *self, int64_t value) {
  if (!self->is_tabled) return cinn_host_constant(self, value);
  CINN_PUSH(self->unit->context, self->table, value);
  return cinn_host_load(self, LLVMGetParam(self->code, ROW),
                        cinn_host_constant(self, self->table.count - 1 - self->row));
}

LLVMValueRef cinn_host_kept(const cinn_host_builder *self) { return LLVMGetParam(self->code, KEPT); }

LLVMValueRef cinn_host_stack(cinn_host_builder *self, int count) {
  if (count > LLVMConstIntGetSExtValue(LLVMGetOperand(self->stack, 0)))
    LLVMSetOperand(self->stack, 0, cinn_host_constant(self, count));
  return self->stack;
}

static LLVMTypeRef status_type(const cinn_host_builder *self) { return LLVMInt32TypeInContext(self->unit->llvm); }

LLVMBasicBlockRef cinn_host_block(const cinn_host_builder *self, const char *name) {
  return LLVMAppendBasicBlockInContext(self->unit->llvm, self->code, name);
}

void cinn_host_continue_if(const cinn_host_builder *self, LLVMValueRef condition, LLVMBasicBlockRef otherwise,
                           const char *name) {
  LLVMBasicBlockRef next = cinn_host_block(self, name);
  LLVMBuildCondBr(self->unit->builder, condition, next, otherwise);
  LLVMPositionBuilderAtEnd(self->unit->builder, next);
}

void cinn_host_stop_on(cinn_host_builder *self, LLVMValueRef status) {
  LLVMBuilderRef builder = self->unit->builder;
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
  if (!self->failure) {
    LLVMPositionBuilderAtEnd(builder, cinn_host_block(self, "failed"));
    self->failure = LLVMBuildPhi(builder, status_type(self), "failure");
    LLVMBuildRet(builder, self->failure);
    LLVMPositionBuilderAtEnd(builder, here);
  }
  LLVMAddIncoming(self->failure, &status, &here, 1);
  cinn_host_continue_if(self, LLVMBuildIsNull(builder, status, ""), LLVMGetInstructionParent(self->failure), "next");
}

void cinn_host_refuse_if(cinn_host_builder *self, LLVMValueRef condition) {
  self->refused = self->refused ? LLVMBuildOr(self->unit->builder, self->refused, condition, "") : condition;
}

static LLVMTypeRef code_type(const cinn_host_builder *self, unsigned parameter_count) {
  LLVMTypeRef words = LLVMPointerType(self->word, 0), parameters[ROUTINE_PARAMETERS] = {words, words, words};
  return LLVMFunctionType(status_type(self), parameters, parameter_count, false);
}

static void open_code(cinn_host_builder *self, const char *name, unsigned parameter_count) {
  self->code = cinn_llvm_function(self->unit, name, code_type(self, parameter_count));
  self->frame = LLVMGetParam(self->code, FRAME);
  self->refused = self->failure = NULL;
  self->stack = LLVMBuildArrayAlloca(self->unit->builder, self->word, cinn_host_constant(self, 1), "stack");
}

static void close_code(const cinn_host_builder *self) {
  LLVMBuilderRef builder = self->unit->builder;
  LLVMBuildRet(builder, self->refused ? LLVMBuildZExt(builder, self->refused, status_type(self), "")
                                      : LLVMConstNull(status_type(self)));
  if (self->failure) LLVMMoveBasicBlockAfter(LLVMGetInstructionParent(self->failure), LLVMGetInsertBlock(builder));
}

// A routine's instructions, as words. Its own values go by number; LLVM has one object for each type and constant.
typedef struct routine_key {
  cinn_host_builder *host;
  cinn_map numbers;
  intptr_t *words;
  size_t length, most;
} routine_key;

static void give_number(routine_key *key, LLVMValueRef value) {
  cinn_context *context = key->host->unit->context;
  intptr_t *number = cinn_alloc_in(context, &key->host->scratch, 1, sizeof *number);
  *number = -1 - (intptr_t)key->numbers.count;
  cinn_map_put(context, &key->numbers, (const void *)&value, sizeof(LLVMValueRef), number);
}

static void put_value(routine_key *key, LLVMValueRef value) {
  const intptr_t *number = cinn_map_get(&key->numbers, (const void *)&value, sizeof(LLVMValueRef));
  key->words[key->length++] = number ? *number : (intptr_t)value;
}

static void put_instruction(routine_key *key, LLVMValueRef instruction) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
  int count = LLVMGetNumOperands(instruction);
  intptr_t detail = opcode == LLVMICmp           ? LLVMGetICmpPredicate(instruction)
                    : opcode == LLVMExtractValue ? LLVMGetIndices(instruction)[0]
                                                 : 0;
  key->words[key->length++] = opcode | detail << 8 | (intptr_t)count << 16;
  key->words[key->length++] = (intptr_t)LLVMTypeOf(instruction);
  for (unsigned i = 0; i < (unsigned)count; i++) {
    put_value(key, LLVMGetOperand(instruction, i));
    if (opcode == LLVMPHI) put_value(key, LLVMBasicBlockAsValue(LLVMGetIncomingBlock(instruction, i)));
  }
}

static routine_key key_of_routine(cinn_host_builder *self) {
  routine_key key = {.host = self, .numbers.arena = &self->scratch};
  for (unsigned i = 0; i < ROUTINE_PARAMETERS; i++) give_number(&key, LLVMGetParam(self->code, i));
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(self->code); block; block = LLVMGetNextBasicBlock(block)) {
    give_number(&key, LLVMBasicBlockAsValue(block));
    for (LLVMValueRef next = LLVMGetFirstInstruction(block); next; next = LLVMGetNextInstruction(next)) {
      give_number(&key, next);
      key.most += 2 + 2 * (size_t)LLVMGetNumOperands(next);
    }
  }
  key.words = cinn_alloc_in(self->unit->context, &self->scratch, key.most, sizeof *key.words);
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(self->code); block; block = LLVMGetNextBasicBlock(block))
    for (LLVMValueRef next = LLVMGetFirstInstruction(block); next; next = LLVMGetNextInstruction(next))
      put_instruction(&key, next);
  return key;
}

static void close_routine(cinn_host_builder *self) {
  cinn_context *context = self->unit->context;
  close_code(self);
  routine_key key = key_of_routine(self);
  int *number = cinn_map_get(&self->routines_by_key, key.words, key.length * sizeof *key.words);
  if (number) {
    LLVMClearInsertionPosition(self->unit->builder);
    LLVMDeleteFunction(self->code);
  } else {
    number = cinn_copy(context, &self->routines.count, 1, sizeof *number);
    cinn_map_put(context, &self->routines_by_key, key.words, key.length * sizeof *key.words, number);
    LLVMSetLinkage(self->code, LLVMPrivateLinkage);
    CINN_PUSH(context, self->routines, self->code);
  }
  self->table.items[self->row + ROW_ROUTINE] = *number;
  self->table.items[self->row + ROW_LENGTH] = self->table.count - self->row;
  cinn_arena_release(&self->scratch);
}

static void release_arena(void *arena) { cinn_arena_release(arena); }

cinn_host_builder *cinn_host_function_begin(cinn_llvm_unit *unit, const char *name, bool is_tabled) {
  cinn_host_builder *self = CINN_NEW(unit->context, cinn_host_builder);
  *self = (cinn_host_builder){unit, name, is_tabled, .word = LLVMInt64TypeInContext(unit->llvm)};
  cinn_defer(unit->context, release_arena, &self->scratch);
  return self;
}

bool cinn_host_part_begin(cinn_host_builder *self) {
  if (!self->is_tabled) {
    bool is_first = !self->code;
    if (is_first) open_code(self, self->name, 1);
    return is_first;
  }
  if (self->code) close_routine(self);
  open_code(self, "", ROUTINE_PARAMETERS);
  self->row = self->table.count;
  for (int i = 0; i < ROW_HEADER; i++) CINN_PUSH(self->unit->context, self->table, 0);
  return true;
}

// As a pointer to `element`.
static LLVMValueRef add_array(const cinn_host_builder *self, const char *name, LLVMValueRef items,
                              LLVMTypeRef element) {
  LLVMValueRef array = LLVMAddGlobal(self->unit->module, LLVMTypeOf(items), name);
  LLVMSetInitializer(array, items);
  LLVMSetGlobalConstant(array, true);
  LLVMSetLinkage(array, LLVMPrivateLinkage);
  LLVMSetAlignment(array, sizeof(uint64_t));
  return LLVMConstBitCast(array, LLVMPointerType(element, 0));
}

static void build_walk_of_table(cinn_host_builder *self, int kept_count) {
  LLVMBuilderRef builder = self->unit->builder;
  size_t bytes = (size_t)self->table.count * sizeof(int64_t);
  CINN_ENSURE(self->unit->context, bytes <= UINT_MAX);
  LLVMValueRef words =
      LLVMConstStringInContext(self->unit->llvm, (const char *)self->table.items, (unsigned)bytes, true);
  LLVMValueRef table = add_array(self, "table", words, self->word);
  LLVMTypeRef type = code_type(self, ROUTINE_PARAMETERS), pointer = LLVMPointerType(type, 0);
  LLVMValueRef routines = add_array(
      self, "routines", LLVMConstArray(pointer, self->routines.items, (unsigned)self->routines.count), self->word);

  open_code(self, self->name, 1);
  LLVMBasicBlockRef entry = LLVMGetInsertBlock(builder), part = cinn_host_block(self, "part");
  LLVMBuildBr(builder, part);
  LLVMPositionBuilderAtEnd(builder, part);
  LLVMValueRef at = LLVMBuildPhi(builder, self->word, "at"), row = word_address(self, table, at);
  LLVMValueRef routine =
      cinn_host_load(self, routines, cinn_host_load(self, row, cinn_host_constant(self, ROW_ROUTINE)));
  LLVMValueRef arguments[ROUTINE_PARAMETERS] = {self->frame, row, cinn_host_stack(self, kept_count)};
  cinn_host_stop_on(self, LLVMBuildCall2(builder, type, LLVMBuildIntToPtr(builder, routine, pointer, ""), arguments,
                                         ROUTINE_PARAMETERS, ""));
  LLVMValueRef next = LLVMBuildAdd(builder, at, cinn_host_load(self, row, cinn_host_constant(self, ROW_LENGTH)), "");
  LLVMAddIncoming(at, (LLVMValueRef[]){cinn_host_constant(self, 0), next},
                  (LLVMBasicBlockRef[]){entry, LLVMGetInsertBlock(builder)}, 2);
  cinn_host_continue_if(self, LLVMBuildICmp(builder, LLVMIntEQ, next, cinn_host_constant(self, self->table.count), ""),
                        part, "end");
}

void cinn_host_function_end(cinn_host_builder *self, int kept_count) {
  if (!self->code) cinn_host_part_begin(self);
  if (self->is_tabled) {
    close_routine(self);
    build_walk_of_table(self, kept_count);
  }
  close_code(self);
}
