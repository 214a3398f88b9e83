// Mat sheafbatch: to and from AIJ, and what is done through an AIJ copy.
#include <limits>

#include "kernels/backend/error.hpp"
#include "plugin/aij_copy.hpp"
#include "plugin/batch_storage.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf::plugin {
namespace {

Offset count_entries(const BatchMatrix& batch) {
  Offset entries = 0;
  for (const BatchGroup& group : batch.groups()) entries += Offset{group.count} * entries_per_member(group);
  return entries;
}

/// Refuses a batch that AIJ cannot hold before any of it is copied.
void copy_to_aij(Mat source, Mat* copy) {
  ranks_of(as_object(source)).together([&] { narrow(count_entries(BatchStorage::of(source).pattern()), "entries"); });
  copy_as_aij(source, copy);
}

/// Each run of members with one pattern is a group, and a dense one if the pattern is full.
std::vector<BatchGroup> groups_of(const Members& members, const CsrView& matrix) {
  for (Index member = 0; member < members.count(); ++member) {
    if (member >= members.spanning && members.is_contiguous(member)) continue;
    throw Error(Error::Cause::unsupported,
                "a sheafbatch cannot hold the member that starts at row " +
                    std::to_string(members.list[member].first_row) +
                    (member < members.spanning ? ": it is split over ranks" : ": its rows are not consecutive"));
  }
  const std::vector<PatternGroup> patterns = group_by_pattern(members, matrix, std::numeric_limits<Index>::max());
  std::vector<const MemberPattern*> pattern_of(members.count());
  for (const PatternGroup& alike : patterns) {
    for (const Index member : alike.members) pattern_of[member] = &alike.pattern;
  }
  std::vector<BatchGroup> groups;
  const MemberPattern* last = nullptr;
  for (const MemberPattern* pattern : pattern_of) {
    if (std::exchange(last, pattern) != pattern) {
      const Index rows = pattern->rows();
      groups.push_back(pattern->entries() == Offset{rows} * rows
                           ? BatchGroup{BatchGroup::Form::dense, 0, rows}
                           : BatchGroup{BatchGroup::Form::csr, 0, rows, 0, 0, pattern->row_starts, pattern->columns});
    }
    ++groups.back().count;
  }
  return groups;
}

void copy_from_aij(Mat source, Mat* copy) {
  const Communicator& ranks = ranks_of(as_object(source));
  if (ranks.any(source->rmap->n != source->cmap->n)) {
    throw Error(Error::Cause::unsupported, "a sheafbatch is square, with its columns split as its rows are");
  }
  const AijRows rows(ranks, source, AijRows::Form::stored);
  const Members members = find_members(ranks, rows.view());
  check(MatCreateSheafBatch(as_object(source)->comm, copy));
  check(MatSetLayouts(*copy, source->rmap, source->cmap));
  set_up_batch(*copy,
               [&] { return BatchMatrix(device(), groups_of(members, rows.view().owned), nullptr, is_complex); });

  // A group lists its entries in the order in which AIJ stores them.
  BatchStorage& storage = BatchStorage::of(*copy);
  ranks.together([&] {
    const PetscScalar* from = as_petsc(rows.view().owned.values);
    PetscScalar* to = storage.on_host();
    for (const BatchGroup& group : storage.pattern().groups()) {
      for (Index member = 0; member < group.count; ++member, to += group.values_per_member()) {
        group.for_each_entry([&](Index /*row*/, Index /*column*/, Offset place) { to[place] = *from++; });
      }
    }
    storage.host_changed();
    storage.flush();
  });
}

/// Serves both directions.
PetscErrorCode MatConvert_SheafBatch(Mat source, MatType type, MatReuse reuse, Mat* target) {
  return guarded(__func__, [&] {
    Owned<Mat> plain;
    if (!is_batch(source) && !is_aij(source)) copy_as_aij(source, plain.out());
    Mat rows = plain.get() != nullptr ? plain.get() : source;
    // Told of any other relation, PETSc would build a new pattern for the target.
    if (reuse == MAT_REUSE_MATRIX) return check(MatCopy(rows, *target, SAME_NONZERO_PATTERN));
    Owned<Mat> result;
    if (is_batch(source)) {
      copy_to_aij(source, result.out());
      Mat same = result.get();
      check(MatConvert(same, type, MAT_INPLACE_MATRIX, &same));
    } else {
      copy_from_aij(rows, result.out());
    }
    Mat made = result.release();
    if (reuse == MAT_INPLACE_MATRIX) return check(MatHeaderReplace(source, &made));
    *target = made;
  });
}

PetscErrorCode MatNorm_SheafBatch(Mat matrix, NormType type, PetscReal* norm) {
  return guarded(__func__, [&] {
    Owned<Mat> plain;
    copy_to_aij(matrix, plain.out());
    check(MatNorm(plain.get(), type, norm));
  });
}

PetscErrorCode MatGetInfo_SheafBatch(Mat matrix, MatInfoType type, MatInfo* info) {
  return guarded(__func__, [&] {
    const BatchMatrix& batch = BatchStorage::of(matrix).pattern();
    std::array<Offset, 2> counts{count_entries(batch), batch.value_count()};
    if (type == MAT_GLOBAL_SUM) ranks_of(as_object(matrix)).sum(std::span(counts));
    if (type == MAT_GLOBAL_MAX) ranks_of(as_object(matrix)).maximum(counts);
    *info = {};
    info->block_size = 1;
    info->nz_used = PetscLogDouble(counts[0]);
    info->nz_allocated = PetscLogDouble(counts[1]);
    info->nz_unneeded = info->nz_allocated - info->nz_used;
    info->assemblies = matrix->num_ass;
  });
}

PetscErrorCode MatView_SheafBatch(Mat matrix, PetscViewer viewer) {
  return guarded(__func__, [&] {
    if (derives_from(viewer, PETSCVIEWERSTRING)) return;
    PetscViewerFormat format = PETSC_VIEWER_DEFAULT;
    check(PetscViewerGetFormat(viewer, &format));
    if (derives_from(viewer, PETSCVIEWERASCII) &&
        (format == PETSC_VIEWER_ASCII_INFO || format == PETSC_VIEWER_ASCII_INFO_DETAIL)) {
      std::array<Offset, 3> members{};
      for (const BatchGroup& group : BatchStorage::of(matrix).pattern().groups()) {
        members[static_cast<int>(group.form)] += group.count;
      }
      ranks_of(as_object(matrix)).sum(std::span(members));
      return check(PetscViewerASCIIPrintf(
          viewer, "members: %" PetscInt_FMT " dense, %" PetscInt_FMT " band, %" PetscInt_FMT " CSR; values on %s\n",
          PetscInt(members[0]), PetscInt(members[1]), PetscInt(members[2]), device().properties().name.c_str()));
    }
    Owned<Mat> plain;
    copy_to_aij(matrix, plain.out());
    const char* name = nullptr;
    check(PetscObjectGetName(as_object(matrix), &name));
    check(PetscObjectSetName(as_object(plain.get()), name));
    // MatView() would print a second heading.
    check(plain.get()->ops->view(plain.get(), viewer));
  });
}

}  // namespace

void set_batch_conversions(_MatOps& operations) {
  operations.convert = operations.convertfrom = MatConvert_SheafBatch;
  operations.norm = MatNorm_SheafBatch;
  operations.getinfo = MatGetInfo_SheafBatch;
  operations.view = MatView_SheafBatch;
}

}  // namespace sheaf::plugin
