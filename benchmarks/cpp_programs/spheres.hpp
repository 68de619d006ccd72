// The checker of sphere_scenes.py, with a bounding sphere for each link. cpp_planners.py writes its input.
#pragma once

#include <Eigen/Geometry>
#include <istream>
#include <vector>

template <class Matrix>
Matrix read_matrix(std::istream& input) {
  Matrix matrix;
  for (int row = 0; row < matrix.rows(); ++row)
    for (int column = 0; column < matrix.cols(); ++column) input >> matrix(row, column);
  return matrix;
}

inline std::size_t read_count(std::istream& input) {
  double count;
  return input >> count, count;
}

struct Obstacle {
  explicit Obstacle(std::istream& input)
      : is_cylinder(read_count(input)), half_extents(read_matrix<Eigen::Vector3d>(input)), inverse_pose(read_matrix<Eigen::Matrix4d>(input)) {}

  bool overlaps_sphere(const Eigen::Vector3d& center, double radius) const {
    Eigen::Vector3d point = inverse_pose * center;
    if (is_cylinder) point = Eigen::Vector3d(point.head<2>().norm(), 0, point.z());
    return (point.cwiseAbs() - half_extents).cwiseMax(0).squaredNorm() < radius * radius;
  }

  bool is_cylinder;
  Eigen::Vector3d half_extents;
  Eigen::Isometry3d inverse_pose;
};

class SphereRobot {
 public:
  explicit SphereRobot(std::istream& input) : links_(read_count(input) + 1) {
    for (std::size_t index = 1; index < links_.size(); ++index) {
      links_[index].origin = read_matrix<Eigen::Matrix4d>(input);
      links_[index].axis = read_matrix<Eigen::Vector3d>(input);
    }
    spheres_.resize(read_count(input));
    for (std::size_t index = 0; index < spheres_.size(); ++index) {
      links_[read_count(input)].sphere_indices.push_back(index);
      spheres_[index].offset = read_matrix<Eigen::Vector3d>(input);
      input >> spheres_[index].radius;
    }
    pairs_.resize(read_count(input));
    for (auto& [first, second] : pairs_) first = read_count(input), second = read_count(input);
    for (Link& link : links_) {
      for (const std::size_t index : link.sphere_indices) link.center += spheres_[index].offset / link.sphere_indices.size();
      for (const std::size_t index : link.sphere_indices)
        link.radius = std::max(link.radius, (spheres_[index].offset - link.center).norm() + spheres_[index].radius);
    }
  }

  std::size_t get_joint_count() const { return links_.size() - 1; }

  bool is_free(const double* angles, const std::vector<Obstacle>& obstacles) {
    Eigen::Isometry3d pose = Eigen::Isometry3d::Identity();
    for (const Link& link : links_) {
      if (&link != &links_.front()) pose = pose * link.origin * Eigen::AngleAxisd(*angles++, link.axis);
      for (const std::size_t index : link.sphere_indices) spheres_[index].center = pose * spheres_[index].offset;
      const Eigen::Vector3d center = pose * link.center;
      for (const Obstacle& obstacle : obstacles) {
        if (!obstacle.overlaps_sphere(center, link.radius)) continue;
        for (const std::size_t index : link.sphere_indices)
          if (obstacle.overlaps_sphere(spheres_[index].center, spheres_[index].radius)) return false;
      }
    }
    for (const auto& [first, second] : pairs_) {
      const double min_distance = spheres_[first].radius + spheres_[second].radius;
      if ((spheres_[first].center - spheres_[second].center).squaredNorm() < min_distance * min_distance) return false;
    }
    return true;
  }

 private:
  struct Sphere {
    Eigen::Vector3d offset, center;  // in its link's frame, and in the last check
    double radius;
  };

  struct Link {
    Eigen::Isometry3d origin;
    Eigen::Vector3d axis, center = Eigen::Vector3d::Zero();
    double radius = 0;
    std::vector<std::size_t> sphere_indices;
  };

  std::vector<Link> links_;
  std::vector<Sphere> spheres_;
  std::vector<std::pair<std::size_t, std::size_t>> pairs_;
};
